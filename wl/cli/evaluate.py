import json
from pathlib import Path
from typing import Annotated

import typer

from wl.schema.errors import WlError
from wl.scoring.normalize import NormalizerName


def evaluate(
    rows: Annotated[list[Path], typer.Argument(help="Rows, n-best datasets or HyPoradise files, one a test set.")],
    normalizer: Annotated[NormalizerName, typer.Option(help="What does not count as an error.")] = "basic",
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
      wl evaluate atis.jsonl people.jsonl science.jsonl --normalizer paper --markdown
    """
    from wl.data.readers import iter_rows
    from wl.runtime.progress import notify
    from wl.scoring import exports, page, tables
    from wl.scoring.suite import evaluate_sets
    from wl.scoring.trn import TRN_FILE, trn_paths, write_trn
    from wl.storage.guard import check_output

    if as_json + as_markdown + as_csv > 1:
        raise WlError("choose one of --json, --markdown and --csv")
    if len(rows) > 1 and (html or utterances or trn):
        raise WlError("--html, --utterances and --trn take one test set at a time")
    if html:
        check_output(html, page.REPORT_PAGE, taken=(*rows, utterances, trn))
    if utterances:
        check_output(utterances, exports.UTTERANCES_CSV, taken=(*rows, trn))
    for path in trn_paths(trn).values() if trn else ():
        check_output(path, TRN_FILE, taken=(*rows, html, utterances))

    suite = evaluate_sets(rows, normalizer)
    report = suite.reports[str(rows[0])]
    # Files come first: printing ends the process when the reader of a pipe, such as `head`, has gone.
    left_out = []
    if html:
        left_out = page.write_page(html, iter_rows(rows[0]), report, title=rows[0].name, embed_audio=not link_audio)
    if utterances:
        exports.write_utterances_csv(utterances, iter_rows(rows[0]), report)
    if trn:
        write_trn(trn, iter_rows(rows[0]), report)
    for note in left_out:
        notify(f"{html}: {note}")

    result = suite if len(rows) > 1 else report
    if as_json:
        print(json.dumps(result.to_dict(), indent=2))
    elif as_markdown:
        print(tables.markdown(result), end="")
    elif as_csv:
        print(exports.systems_csv(suite), end="")
    else:
        tables.print_report(result)
