"""The collector node. Services, keys, a pedal or the console start, keep and redo its episodes."""

from functools import partial

from robot_stack.datasets.recorder import SessionContext
from robot_stack.datasets.study import Study
from robot_stack.robot.messages import Equipment
from robot_stack.runtime.launch.devices import open_keyboard
from robot_stack.runtime.operator.keys import Keys
from robot_stack.runtime.operator.sim_input import Twinhand
from robot_stack.runtime.sessions.collection import CollectionSession
from robot_stack.runtime.sessions.protocol import Request
from robot_stack_ros.lockstep import session as lockstep
from robot_stack_ros.node import RosNode
from robot_stack_ros.session import drive, reach_operator

_REQUESTS: tuple[Request, ...] = ("start", "keep", "redo")


def run(link: RosNode) -> None:
    job = link.run.collection
    assert job is not None
    study = Study.open(job.study)
    with study.paths.lock("collect"), reach_operator(link.run) as (listener, desk):

        def begin(equipment: Equipment) -> CollectionSession:
            sitting = SessionContext(study, link.run.rig, link.run.clock_domain, equipment)
            return CollectionSession(sitting, auto=job.auto, count=job.count, listener=listener)

        if link.run.rig.is_free_running:
            drive(link, begin, (*_REQUESTS, "accept_view"), study.views, desk)
            return
        session = begin(Equipment())
        for request in _REQUESTS:
            link.serve(f"collector/{request}", partial(session.request, request))
        hand = Twinhand(session, desk, None if job.auto else session.hand_over) if desk else None
        poll = Keys(session, listener, open_keyboard(desk)).poll if link.run.hears_keys else lambda: None
        lockstep.drive(link, session, hand, poll)
