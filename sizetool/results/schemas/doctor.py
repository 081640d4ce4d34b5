"""The JSON of `doctor`."""

from collections.abc import Iterable

from msgspec import Struct

from sizetool.results.doctor import DependencyFinding


class FindingDocument(Struct, frozen=True):
    name: str
    ok: bool
    found: str
    needed_for: str
    remedy: str
    required: bool


class DoctorDocument(Struct, frozen=True):
    findings: list[FindingDocument]


def build_doctor_document(findings: Iterable[DependencyFinding]) -> DoctorDocument:
    return DoctorDocument(
        findings=[
            FindingDocument(
                name=finding.name,
                ok=finding.ok,
                found=finding.found,
                needed_for=finding.needed_for,
                remedy=finding.remedy,
                required=finding.required,
            )
            for finding in findings
        ]
    )
