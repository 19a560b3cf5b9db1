"""What `episodes rename`, `trim` and `prune` print."""

from collections.abc import Iterator, Sequence

from robot_stack.cli import output
from robot_stack.datasets.pruning import Prunable, disk_use
from robot_stack.datasets.renaming import RenameResult
from robot_stack.datasets.study import Study
from robot_stack.datasets.trimming import Cut


def print_rename(study: Study, result: RenameResult) -> None:
    for line in _rename_lines(study, result):
        print(output.plain(line))


def print_cuts(cuts: Sequence[Cut]) -> None:
    rows = [
        [cut.entry.name, *(f"{time_s:.1f} s" for time_s in (cut.recorded_s, cut.start_s, cut.end_s))]
        for cut in cuts
    ]
    if rows:
        output.print_long_table(("Episode", "Recorded", "Kept from", "Kept until"), rows)
        print()


def print_pruning(study: Study, found: Sequence[Prunable], command: str | None) -> None:
    """`command` is the one that would delete what was `found`, or None if that is done."""
    if found:
        rows = [
            [each.episode.name, _size(each.size), each.episode.status.replace("_", " "), each.reason]
            for each in found
        ]
        output.print_long_table(("Episode", "Size", "Status", "Reason"), rows)
        print()
    use = [[kind, str(count), _size(size)] for kind, (count, size) in disk_use(study).items()]
    output.print_long_table(("Disk use", "Files", "Size"), use)
    amount = f"{output.count(len(found), 'episode')}, {_size(sum(each.size for each in found))}"
    if not found:
        print("\nThere is nothing to prune.")
    elif command:
        print(f"\nNothing was deleted. To delete {amount}, for good: {command}")
    else:
        print(f"\nDeleted {amount}.")


def _rename_lines(study: Study, result: RenameResult) -> Iterator[str]:
    change, holders = result.change, ", ".join(output.count(n, kind) for kind, n in result.holders.items())
    how = (
        f"Merged {change.factor}={change.old} into"
        if change.merges
        else f"Renamed {change.factor}={change.old} to"
    )
    yield f"{how} {change.new} in {holders}. To undo that: {output.command('episodes', 'undo', study.root)}"
    listed = study.design.factors[change.factor].values
    if any(study.log.outdated_names()):
        yield f"Now write {change.new} in place of {change.old} all through {study.paths.spec}."
    elif listed and change.new not in study.store.known_values()[change.factor]:
        yield f"Now add {change.new} to the values of {change.factor} in {study.paths.spec}."
    if change.names_camera or change.positions_of:
        kind = "camera" if change.names_camera else "tripod position"
        yield f"The value names a {kind}, so rename that in the rig file and its calibration files too."
    if result.is_drawn:
        yield "Caution: the simulator draws things by their names, so new episodes may not look like the old."
    if result.not_reworded:
        select, demos = f"{change.factor}={change.new}", output.count(result.not_reworded, "demo")
        retag = output.command("episodes", "retag", study.root, select, "--instruction", "TEXT")
        yield f"No template made the instruction of {demos}, so it has the old word. To reword: {retag}"
    if change.merges and (protected := study.store.count_held_out(set(change.episodes))[0]):
        yield f"In held-out cells, and so not trained on: {protected}."


def _size(size: int) -> str:
    unit, scale = next((each for each in (("GB", 1e9), ("MB", 1e6)) if size >= each[1]), ("kB", 1e3))
    return f"{size / scale:.1f} {unit}"
