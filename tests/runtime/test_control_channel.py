"""The channel between the arm's node and its control loop."""

from contextlib import closing

from robot_stack.runtime.control_loop.channel import Channel, socket_pair


def test_a_channel_that_nobody_reads_never_blocks_and_loses_nothing():
    sender, reader = map(Channel, socket_pair())
    with closing(sender), closing(reader):
        for number in range(3000):
            sender.send(number)
        received = []
        while len(received) < 3000:
            received += [each for each in reader.receive() if each is not None]
            sender.send(None)
    assert received == list(range(3000))


def test_the_last_words_arrive_even_if_their_sender_left_ours_unread():
    ours, theirs = map(Channel, socket_pair())
    with closing(ours):
        ours.send("unread")
        theirs.send("last words")
        theirs.close()
        assert (list(ours.receive()), ours.is_open) == (["last words"], False)
        ours.send("to nobody")
