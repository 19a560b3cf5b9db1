"""The collector node. Services, or lines typed at the terminal, start, keep and redo its takes."""

from collections.abc import Callable
from typing import Any, get_args

from std_srvs.srv import Trigger

from robot_stack.collect.keys import Keys
from robot_stack.collect.session import CollectionSession, Request
from robot_stack.data.study import Study
from robot_stack.data.take import Sitting
from robot_stack_ros.link import Link
from robot_stack_ros.session import drive, progress_printer


def run(link: Link) -> None:
    job = link.run.collection
    assert job is not None
    study = Study.open(job.study)
    listener = progress_printer(link.run)
    with study.exclusively("collect"):
        sitting = Sitting(study, link.run.rig, link.run.clock_domain)
        session = CollectionSession(sitting, auto=job.auto, count=job.count, listener=listener)
        for request in get_args(Request):
            link.node.create_service(Trigger, f"collector/{request}", _service(session, request))
        if link.run.supervised and not job.auto:
            drive(link, session, Keys(session, listener).poll)
        else:
            drive(link, session)


def _service(session: CollectionSession, request: Request) -> Callable[[Any, Any], Any]:
    def answer(call: Any, response: Any) -> Any:
        refusal = session.request(request)
        response.success, response.message = refusal is None, refusal or ""
        return response

    return answer
