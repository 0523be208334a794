"""The `Cbir` section of Orthanc's configuration."""

import difflib
import ipaddress
import os
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydicom.datadict import tag_for_keyword

from cbir_core import methods
from cbir_core.features import extras, network
from cbir_core.text.reading import Lexicon, LexiconError
from orthanc_cbir.engine.errors import OperationalError

_NODE_SETTINGS = {
    "Python",
    "OrthancUrl",
    "Engine",
    "FilterIgnoresAddress",
    "Administrators",
    "DiagnosisWriters",
    "ReportSenders",
    "Erasers",
}

_URL, _SECRET, _SCHEDULER = r"^https?://[^\s?#@]+$", r"^[!-~]{16,}$", r"^(tcp|tls)://[^/\s]+:\d+$"
_PATTERN_DESCRIPTIONS = {
    _URL: "an http:// or https:// address, without a login or arguments",
    _SECRET: "16 or more ASCII characters, without spaces",
    _SCHEDULER: "tcp://host:port or tls://host:port",
}


class SettingsError(OperationalError):
    """The settings are invalid. The message names each unknown key and bad value."""


def _anchored(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context or ".") / path


def _keyword(name: str) -> str:
    if tag_for_keyword(name) is None:
        raise ValueError("is not the name of a DICOM tag")
    return name


def _processors() -> int:
    """Count the processors that this process may use, within its container's quota."""
    count = len(os.sched_getaffinity(0))
    try:
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
    except (OSError, ValueError):
        return count
    return max(min(count, quota // period), 1)


_lexicon = cache(Lexicon.load)

Location = Annotated[Path, Field(strict=False), AfterValidator(_anchored)]
Url = Annotated[str, Field(pattern=_URL)]
Rule = Annotated[dict[Annotated[str, AfterValidator(_keyword)], str], Field(min_length=1)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    Python: str | None = None
    DataDirectory: Location | None = None
    Weights: Location | None = None
    PublicUrl: Url | None = None
    OhifUrl: Url | None = None

    OrthancUrl: Url | None = None
    OrthancCaFile: Location | None = None
    OrthancClientCertificate: Location | None = None

    Engine: Url | None = None
    EngineSecret: str | None = Field(default=None, pattern=_SECRET)
    EngineCaFile: Location | None = None

    DaskScheduler: str | None = Field(default=None, pattern=_SCHEDULER)
    DaskCaFile: Location | None = None
    DaskCertificate: Location | None = None

    FilterIgnoresAddress: bool = False
    Administrators: list[str] = []
    DiagnosisWriters: list[str] = []
    ReportSenders: list[str] | None = None
    Erasers: list[str] = []
    PlaceholderPatientIds: list[str] = ["0", "ANON", "ANONYMOUS", "ANONYMIZED", "NOID", "UNKNOWN"]

    Method: methods.Name = "vgg16-fft"
    NullThreshold: float = Field(default=0.25, gt=0, le=1)
    CodeBits: int = Field(default=128, ge=16, le=512, multiple_of=8)

    LabelPrefix: str | None = None
    Lexicons: list[Location] = []
    DiagnosisRetentionDays: float | None = Field(default=None, gt=0)
    LearnMinutes: float | None = Field(default=10, gt=0)

    Include: list[Rule] = []
    Exclude: list[Rule] = []
    SliceStepMm: float = Field(default=3, ge=0, le=100)
    Threads: int = Field(default_factory=_processors, ge=1, le=1024)
    Runtime: network.Runtime = "auto"
    DecodeSeconds: float = Field(default=60, gt=0)
    ReconcileHours: float = Field(default=24, gt=0)
    SearchSeconds: float = Field(default=10, gt=0, le=100)

    @model_validator(mode="after")
    def _paper_settings_need_its_method(self) -> Self:
        given = sorted(self.model_fields_set & {"NullThreshold", "CodeBits"})
        if given and self.Method != methods.Vgg16FftPaper.name:
            raise ValueError(f"{given[0]} applies only to the Method {methods.Vgg16FftPaper.name}")
        return self

    @model_validator(mode="after")
    def _dask_is_private(self) -> Self:
        address = self.DaskScheduler
        if address and not is_private_channel(address):
            raise ValueError("a DaskScheduler on another machine must have a tls:// address")
        if (
            address
            and address.startswith("tls:")
            and not (self.DaskCaFile and self.DaskCertificate)
        ):
            raise ValueError("a tls:// DaskScheduler needs DaskCaFile and DaskCertificate")
        return self

    def identifies(self, patient_id: str) -> bool:
        """Whether a PatientID names a patient, and is not empty or a placeholder."""
        placeholders = {"", *(each.strip().casefold() for each in self.PlaceholderPatientIds)}
        return patient_id.strip().casefold() not in placeholders

    @property
    def method_warning(self) -> str | None:
        """Why `Method` cannot run in this installation, if it cannot."""
        if self.Method != methods.Vgg16Dinov2.name or extras.is_installed("dinov2"):
            return None
        return (
            f"Cbir.Method is {self.Method}, but {extras.how_to_install('dinov2')}, and restart. "
            "Until then, an index by it is kept but takes no new images. Without one, "
            f"{methods.Vgg16Fft.name} is used"
        )

    @property
    def method(self) -> methods.Method:
        """The configured method, or the default if that cannot run. Each has its own index."""
        if self.method_warning:
            return methods.Vgg16Fft()
        return methods.method_named(self.Method, self.NullThreshold, self.CodeBits)

    @property
    def lexicon(self) -> Lexicon:
        """How reports are read. The files are read once, at the first use."""
        try:
            return _lexicon(tuple(self.Lexicons))
        except LexiconError as error:
            raise SettingsError(f"Bad setting Cbir.Lexicons. {error}") from None

    @property
    def compute(self) -> network.Compute:
        return network.Compute(self.Weights, self.Threads, self.Runtime, self.method_warning)


def read_settings(section: Any, base: Path) -> Settings:
    """Validate a `Cbir` section. Relative paths start from `base`, as Orthanc's own do."""
    try:
        return Settings.model_validate(section, context=base)
    except ValidationError as error:
        raise SettingsError(" ".join(map(_explain, error.errors()))) from None


def check_node(section: Any, engine: Settings) -> None:
    """Refuse a node's settings if they differ from those of the shared engine, which decide."""
    node = read_settings(section, Path())
    if (
        node.Engine
        and not node.OrthancUrl
        and not is_loopback(urlsplit(node.Engine).hostname or "")
    ):
        raise SettingsError(
            "Set Cbir.OrthancUrl to the address at which the engine reaches this node."
        )
    for name in sorted(node.model_fields_set - _NODE_SETTINGS):
        wanted = getattr(node, name)
        names_files = isinstance(wanted, Path) or name == "Lexicons"
        if not names_files and wanted != getattr(engine, name):
            raise SettingsError(f"Cbir.{name} belongs in the settings of the engine, not a node's.")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_private_channel(dask_address: str) -> bool:
    return dask_address.startswith("tls://") or is_loopback(urlsplit(dask_address).hostname or "")


def _explain(problem: Any) -> str:
    name = ".".join(str(part) for part in ("Cbir", *problem["loc"]) if part != "[key]")
    if problem["type"] == "string_pattern_mismatch":
        return f"Bad setting {name}: it must be {_PATTERN_DESCRIPTIONS[problem['ctx']['pattern']]}."
    if problem["type"] != "extra_forbidden":
        return f"Bad setting {name}: {problem['msg'].removeprefix('Value error, ')}."
    near = difflib.get_close_matches(str(problem["loc"][-1]), Settings.model_fields, 1)
    return f"Unknown setting {name}" + (f"; did you mean {near[0]}?" if near else ".")
