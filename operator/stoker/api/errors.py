"""Validation errors that name the field and the fix."""

from pydantic_core import ErrorDetails

_MESSAGE_BY_ERROR_TYPE = {
    "string_type": "must be a string; put the value in quotes",
    "bool_type": "must be true or false, without quotes",
    "model_type": "must be a section with fields in it",
    "dict_type": "must be a map of names to values",
    "missing": "is missing",
    "extra_forbidden": "unknown field",
    "list_type": "must be a list",
}


class InvalidSpec(Exception):
    def __init__(self, errors: list[str]) -> None:
        super().__init__("; ".join(errors))
        self.errors = errors


def format_validation_error(details: ErrorDetails, root: str = "spec") -> str:
    location = details["loc"]
    path = root + "".join(
        f"[{segment}]" if isinstance(segment, int) else f".{segment}" for segment in location
    )
    if location[-2:-1] == ("nodeSelector",) and isinstance(details["input"], dict | list):
        return f"{path}: must be a label's value; put the labels directly under nodeSelector"
    if details["type"] == "string_type" and isinstance(details["input"], dict | list):
        actual_type = "a list" if isinstance(details["input"], list) else "a section"
        return f"{path}: must be a string, not {actual_type}; write the value alone"
    default_message = details["msg"].replace("Input should", "must")
    return f"{path}: {_MESSAGE_BY_ERROR_TYPE.get(details['type'], default_message)}"
