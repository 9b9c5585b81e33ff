"""The settings of one Opengrade instance, and the variables that they default to."""

import json
import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from opengrade.pricing import Prices, check_prices

_SWITCHES = {"1": True, "true": True, "yes": True, "on": True}
_SWITCHES |= {"0": False, "false": False, "no": False, "off": False}


def default_home() -> Path:
    """`.opengrade/` at the root of the git checkout, else in the working directory."""
    here = Path.cwd()
    root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    return root / ".opengrade"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Each field has a variable: `OPENGRADE_` and its name in capitals."""

    project: str = "default"
    project_id: str | None = None
    project_slug: str | None = None
    tracking_uri: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    home: Path = field(default_factory=default_home)
    otlp_endpoint: str | None = field(default=None, repr=False)
    store: bool = True
    capture_content: bool = True
    service_name: str = "opengrade-app"
    ui_url: str | None = None
    version: str | None = None
    quiet: bool = False
    disabled: bool = False
    disable_git: bool = False
    prices: Prices = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "home", Path(self.home).expanduser().absolute())
        check_prices(self.prices)

    @classmethod
    def from_env(cls, **overrides: Any) -> Self:
        """Settings from the environment. An override that is not None wins."""
        values = {name: value for name, value in overrides.items() if value is not None}
        names_project = values.keys() & {"project", "project_id", "project_slug"}
        for setting in fields(cls):
            variable = f"OPENGRADE_{setting.name.upper()}"
            text = os.environ.get(variable, "").strip()
            if text and not (names_project and setting.name.startswith("project")):
                value = _switch(variable, text) if setting.type is bool else text
                is_json = setting.name == "prices"
                values.setdefault(setting.name, _json(variable, text) if is_json else value)
        return cls(**values)


def _json(variable: str, text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise ValueError(f'{variable} must be JSON, such as {{"my-model": [0.4, 1.6]}}.') from None


def _switch(variable: str, text: str) -> bool:
    if text.lower() not in _SWITCHES:
        raise ValueError(f"{variable} is {text!r}. Set it to 1 or 0.")
    return _SWITCHES[text.lower()]
