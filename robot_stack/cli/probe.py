"""The command that screens policies for shortcuts, with no robot."""

from robot_stack.cli.options import Json, Manifests, StudyFolder
from robot_stack.cli.policies import Policies


def probe(folder: StudyFolder, policy: Policies, manifest: Manifests = None, as_json: Json = False) -> None:
    """Screen policies for shortcuts on recorded demos, with no robot."""
    from robot_stack.analysis.report.probe import probe_json
    from robot_stack.cli import output
    from robot_stack.datasets.study import Study
    from robot_stack.workflows.probing import probe_policies

    study = Study.open(folder)
    plan, results, chart = probe_policies(study, policy, manifest or (), output.stage)
    if as_json:
        output.print_json(probe_json(plan, results) | {"chart": chart and str(chart)})
        return
    output.print_table(
        ("Policy", "Figure", "Path moved by", "Noise"),
        (
            (
                name,
                "none" if result.figure is None else f"{result.figure:.2f}",
                ", ".join(f"{factor} {effect:.0f} mm" for factor, effect in result.effects_mm.items()),
                f"{result.noise_floor_mm:.0f} mm",
            )
            for name, result in results.items()
        ),
    )
    print("\nThe figure is 0 if only the instruction moves the gripper's path, and 1 if only the view does.")
    notes = [f"{name}: {result.note}" for name, result in results.items() if result.note]
    for line in (*notes, *(f"Caution: {caution}" for caution in plan.cautions)):
        print(output.paragraph(line))
    print(f"\nFrom {output.count(len(plan.cases), 'demo')}. Chart: {chart or 'it could not be written'}")
