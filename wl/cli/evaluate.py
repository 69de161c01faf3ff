import json
from collections.abc import Iterable
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Annotated, Literal

import typer

from wl.schema.errors import WlError
from wl.schema.rows import Row
from wl.scoring.normalize import NormalizerName, normalizer_named


def evaluate(
    rows: Annotated[
        list[Path],
        typer.Argument(metavar="HYPOTHESES...", help="Rows, n-best lists, or with --reference plain transcripts."),
    ],
    reference: Annotated[
        list[Path] | None,
        typer.Option(help="Text, trn, STM, subtitles, a manifest or a folder. Give one for all, or one for each."),
    ] = None,
    pair_by: Annotated[
        Literal["id", "line", "file"] | None,
        typer.Option(help="Whether text files hold `id text`, one utterance a line, or one recording, if unclear."),
    ] = None,
    normalizer: Annotated[NormalizerName, typer.Option(help="What does not count as an error.")] = "basic",
    hotwords: Annotated[
        Path | None, typer.Option(help="One word or phrase a line. Errors on these and on other words are shown apart.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    as_markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown tables.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, one line a system.")] = False,
    html: Annotated[Path | None, typer.Option(dir_okay=False, help="Also write a page to read and listen to.")] = None,
    link_audio: Annotated[bool, typer.Option("--link-audio", help="Put no audio in the page, only links.")] = False,
    utterances: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Also write CSV, one line an utterance.")
    ] = None,
    trn: Annotated[Path | None, typer.Option(file_okay=False, help="Also write trn files for sclite.")] = None,
) -> None:
    """Score the first pass, the corrected text and the oracle against the references.

    \b
    Examples:
      wl evaluate corrected.jsonl --html report.html
      wl evaluate transcripts --reference recordings
      wl evaluate atis.jsonl people.jsonl science.jsonl --normalizer paper --markdown
    """
    from wl.data.readers import iter_rows
    from wl.runtime.progress import notify
    from wl.scoring import exports, page, tables
    from wl.scoring.pairing import pair
    from wl.scoring.report import evaluate as score
    from wl.scoring.suite import Suite
    from wl.scoring.trn import TRN_FILE, trn_paths, write_trn
    from wl.storage.guard import check_output

    if as_json + as_markdown + as_csv > 1:
        raise WlError("choose one of --json, --markdown and --csv")
    if len(rows) > 1 and (html or utterances or trn):
        raise WlError("--html, --utterances and --trn take one test set at a time")
    if repeated := [path for at, path in enumerate(rows) if path in rows[:at]]:
        raise WlError(f"{repeated[0]} is given twice")
    if reference and len(reference) not in (1, len(rows)):
        raise WlError(f"give one --reference, or one for each of the {len(rows)} test sets")
    inputs = [*rows, *(reference or []), hotwords]
    if html:
        check_output(html, page.REPORT_PAGE, taken=(*inputs, utterances, trn))
    if utterances:
        check_output(utterances, exports.UTTERANCES_CSV, taken=(*inputs, trn))
    for path in trn_paths(trn).values() if trn else ():
        check_output(path, TRN_FILE, taken=(*inputs, html, utterances))

    if html and not reference and all(row.text is None for row in iter_rows(rows[0])):
        if as_json or as_markdown or as_csv or utterances or trn or hotwords:
            raise WlError(f"{rows[0]} has no references to score against, so only --html can be given")
        left_out = page.write_review_page(html, iter_rows(rows[0]), rows[0].name, normalizer, not link_audio)
        for note in ["there are no references, so it lists the most doubtful rows first, with no scores", *left_out]:
            notify(f"{html}: {note}")
        return

    sets = zip(rows, cycle(reference or [None]))
    scored = partial(score, normalizer=normalizer, pair_by=pair_by, hotwords=hotwords)
    suite = Suite({str(path): scored(path, reference=said) for path, said in sets})
    report = suite.reports[str(rows[0])]

    def scored_rows() -> Iterable[Row]:
        return (
            pair(rows[0], reference[0], normalizer_named(normalizer), pair_by).rows if reference else iter_rows(rows[0])
        )

    # Files come first: printing ends the process when the reader of a pipe, such as `head`, has gone.
    left_out = []
    if html:
        left_out = page.write_page(html, scored_rows(), report, title=rows[0].name, embed_audio=not link_audio)
    if utterances:
        exports.write_utterances_csv(utterances, scored_rows(), report)
    if trn:
        write_trn(trn, scored_rows(), report)
    for note in left_out:
        notify(f"{html}: {note}")

    result = suite if len(rows) > 1 else report
    if as_json:
        print(json.dumps(result.to_dict(), indent=2))
    elif as_markdown:
        print(tables.markdown(result), end="")
    elif as_csv:
        for name, each in suite.reports.items():  # its columns have no room for them
            for note in each.notes:
                notify(f"{name}: {note}")
        print(exports.systems_csv(suite), end="")
    else:
        tables.print_report(result)
