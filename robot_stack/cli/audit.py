"""The `audit` command, which measures the shortcuts that a set of demos invites."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from robot_stack.cli import output
from robot_stack.cli.options import Jobs, Json, Nuisances, Ray, StudyOrTable, Tasks, open_study
from robot_stack.core.errors import InputError
from robot_stack.core.files import check_can_be_folder, write_atomically

if TYPE_CHECKING:
    from robot_stack.analysis.audit.features import FeatureAudit
    from robot_stack.analysis.audit.subsets import Subsets
    from robot_stack.analysis.audit.summary import Audit
    from robot_stack.datasets.study import Study

_MOST_FINDINGS = 6

ImageEncoders = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="An image model's name or folder. Repeatable.")
]
TextEncoder = Annotated[
    str | None, typer.Option(metavar="NAME", help="A model's name or folder, for the instructions.")
]


def audit(
    source: StudyOrTable,
    task: Tasks = None,
    nuisance: Nuisances = None,
    by: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Split into sub-datasets by a column, a factor, role, session, operator or source.",
        ),
    ] = None,
    features: Annotated[
        bool, typer.Option("--features", help="Also audit the first frames and the instructions.")
    ] = False,
    image_encoder: ImageEncoders = None,
    text_encoder: TextEncoder = None,
    html: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The HTML report. A study's default is reports/audit.html."),
    ] = None,
    jobs: Jobs = None,
    ray: Ray = None,
    as_json: Json = False,
) -> None:
    """Measure which shortcuts a study or a table of episodes invites."""
    from robot_stack.analysis.audit import source as sources
    from robot_stack.analysis.audit.summary import Audit

    study = None if sources.is_table(source) else open_study(source)
    features = features or bool(image_encoder or text_encoder)
    if features and study is None:
        raise InputError(
            "--features needs images, and a table has none; bring them in with `robot-stack import`."
        )
    if (jobs or ray is not None) and not features:
        raise InputError("--jobs and --ray are for --features; add that, or leave them out.")
    if html and html.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--html {html} is not the name of a page; end it in .html.")
    roles = task or (), nuisance or (), by
    found = Audit.of(sources.of_study(study, *roles) if study else sources.of_table(source, *roles))
    seen = None
    if study and features:
        from robot_stack.analysis.audit.features import audit_features
        from robot_stack.core.workers import Workers

        groups = sources.groups_of(study.log, study.store.kept(), by) if by else None
        with Workers.of(jobs, ray) as workers, output.stage("Features") as listener:
            seen = audit_features(
                study.store,
                groups,
                image_encoders=image_encoder or [],
                text_encoder=text_encoder,
                listener=listener,
                workers=workers,
            )
    page = _write_page(html, source, found, study, seen)
    if as_json:
        output.print_json(
            found.as_json() | {"features": seen.as_json() if seen else None, "page": page and str(page)}
        )
        return
    _print_audit(found)
    if seen:
        from robot_stack.cli.feature_output import print_features

        print()
        print_features(seen)
    if any(each.severity == "shortcut" and each.association.check.kind == "pair" for each in found.findings):
        flags = [word for name in task or () for word in ("--task", name)]
        flags += [word for name in nuisance or () for word in ("--nuisance", name)]
        command = output.command("bridge", source, *([] if study else flags))
        print(f"\nTo see which demos would join the groups: {command}")
    if page:
        print(f"Report: {page}")


def audit_datasets(
    sources: Annotated[
        list[Path], typer.Argument(metavar="DATASET...", help="Studies, or anything that `import` reads.")
    ],
    sample: Annotated[
        int, typer.Option(min=2, metavar="N", help="Episodes to draw from each dataset.")
    ] = 500,
    camera: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="The camera to use where there is one of that name. Repeatable."),
    ] = None,
    image_encoder: ImageEncoders = None,
    text_encoder: TextEncoder = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for the page, the figures and the cache.")
    ] = Path("dataset-audit"),
    jobs: Jobs = None,
    ray: Ray = None,
    as_json: Json = False,
) -> None:
    """Measure the diversity and disparity of several datasets, from a sample of each."""
    from robot_stack.analysis.audit.features import datasets
    from robot_stack.analysis.report.features import datasets_page
    from robot_stack.cli.feature_output import print_datasets
    from robot_stack.core.workers import Workers
    from robot_stack.vision.vectors import Vectoriser

    check_can_be_folder(out)
    with Workers.of(jobs, ray) as workers, output.stage("Features") as listener:
        found = datasets.audit_datasets(
            sources,
            Vectoriser(out / ".cache" / "features", listener, workers),
            most=sample,
            cameras=camera or (),
            image_encoders=image_encoder or (),
            text_encoder=text_encoder,
        )
    page, figures = out / "audit.html", found.as_json()
    write_atomically(page, datasets_page(found).encode())
    write_atomically(out / "audit.json", json.dumps(figures).encode())
    if as_json:
        output.print_json(figures | {"page": str(page)})
    else:
        print_datasets(found)
        print(f"Report: {page}")


def _write_page(
    asked: Path | None, source: Path, found: "Audit", study: "Study | None", seen: "FeatureAudit | None"
) -> Path | None:
    from robot_stack.analysis.report.audit import audit_page

    if (path := asked or (study.paths.reports / "audit.html" if study else None)) is None:
        return None
    try:
        write_atomically(path, audit_page(source.resolve().name, found, study, seen).encode())
    except OSError as error:
        if asked:
            raise
        found.source.notes.append(f"{path} could not be written ({error.strerror}); give --html FILE.")
        return None
    return path


def _print_audit(found: "Audit") -> None:
    from robot_stack.analysis.audit.findings import percent

    for note in found.source.notes:
        output.say(output.plain(note))
    for caution in found.source.cautions:
        print(output.paragraph(f"Caution: {caution}"), end="\n\n")
    if not found.associations:
        print("There is no nuisance factor, so there is nothing to measure.")
        return
    for finding in found.findings[:_MOST_FINDINGS]:
        print(output.paragraph(f"{finding.severity.capitalize()}: {finding.text}"), end="\n\n")
    if more := len(found.findings[_MOST_FINDINGS:]):
        print(f"The page and --json have {output.count(more, 'milder finding')} more.\n")
    if not found.findings:
        print("Nothing that was checked goes with a task more than chance would.\n")
    output.print_table(
        ("Task", "Nuisance", "NMI", "Components", "Link", "Predicts", "p"),
        (
            (
                each.check.task,
                each.check.nuisance,
                f"{each.nmi:.3f}",
                each.components,
                "" if each.weakest_link is None else each.weakest_link,
                percent(each.accuracy),
                f"{each.p_value:.3f}",
            )
            for each in found.varying
        ),
    )
    print(f"\n{output.plain(found.scope)}")
    if found.subsets:
        _print_subsets(found.subsets)


def _print_subsets(subsets: "Subsets") -> None:
    print("\nEntropy in bits:")
    output.print_table(
        ("Sub-dataset", "Demos", *subsets.each[0].entropy_bits),
        (
            (each.name, each.demos, *(f"{bits:.2f}" for bits in each.entropy_bits.values()))
            for each in subsets.each
        ),
    )
    if subsets.comparisons:
        print("\nNMI of two sub-datasets mixed evenly, beside the paper's estimates:")
        output.print_table(
            ("Sub-datasets", "Pair", "NMI", "3.1", "3.2", "Remark"),
            (
                (
                    " and ".join(each.subsets),
                    f"{each.task}, {each.nuisance}",
                    *("" if figure is None else f"{figure:.3f}" for figure in each.figures),
                    each.remark,
                )
                for each in subsets.comparisons
            ),
        )
