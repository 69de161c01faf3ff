"""Reading the records of earlier formats as records of the present one. The files themselves are left as they are."""

from collections.abc import Callable
from typing import Any

Record = dict[str, Any]


def _dataset_from_1(record: Record) -> None:
    record["settings"]["guards"]["voice"] = None


def _config_from_1(record: Record) -> None:
    record["config"]["decoder"] |= {"tune_encoder": False, "padding_frames": None}
    record["config"]["pool"] = {"shortlist": 8, "leaders": 2, "word_cost": 2.0}
    record["config"]["llm"]["key_norm"] = False
    record.get("style", {})["inner_marks"] = ""
    lists = record.get("nbest")
    # The tuned decoder's list only ever took the place of the encoder's.
    has_own_list = bool(lists and (lists["given_lists"] or (lists["encoder"] != lists["asr"] and lists["encoder_n"])))
    record["config"]["llm"]["reads_tuned_list"] = has_own_list and record["config"]["selection"]


def _config_from_2(record: Record) -> None:
    record["config"]["decoder"]["ctc_weight"] = 0.0


# For each format, by file name: what turns a record into one of the next format.
MIGRATIONS: dict[int, dict[str, Callable[[Record], None]]] = {
    1: {"dataset.json": _dataset_from_1, "run.json": _config_from_1, "distill.json": _config_from_1},
    2: {"run.json": _config_from_2, "distill.json": _config_from_2},
}
