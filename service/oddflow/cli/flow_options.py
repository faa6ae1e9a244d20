"""The flags that filter flows, which `oddflow flows` and `oddflow history` share."""

from typing import Any

from pydantic import ValidationError

from oddflow.cli.options import Command, parameter, time_given, with_parameters
from oddflow.common.errors import OddflowError
from oddflow.console.history.filters import Filter

TIMES = ("since", "until")
METAVARS = dict.fromkeys(TIMES, "TIME") | dict.fromkeys(("address", "peer", "src", "dst"), "CIDR")
METAVARS |= dict.fromkeys(("port", "dst_port"), "N")


def with_filters(function: Command) -> Command:
    """Replace a command's `wanted` parameter by one flag for each filter."""

    def command(**arguments: Any) -> Any:
        given = {name: arguments.pop(name) for name in Filter.model_fields}
        try:
            wanted = Filter.model_validate(given | {name: time_given(given[name], -1) for name in TIMES})
        except ValidationError as invalid:
            first = invalid.errors()[0]
            flag = str(first["loc"][0]).replace("_", "-")
            raise OddflowError(f"--{flag}: {first['msg'].removeprefix('Value error, ')}") from None
        return function(wanted=wanted, **arguments)

    flags = [
        parameter(
            name, str, f"{field.description}{' Or as 2h ago.' * (name in TIMES)}", METAVARS.get(name, "TEXT"), "Filters"
        )
        for name, field in Filter.model_fields.items()
    ]
    return with_parameters(command, function, "wanted", flags)
