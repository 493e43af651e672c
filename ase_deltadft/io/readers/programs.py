"""What cclib does not tell reliably about a quantum chemistry program's output.

cclib gives only the highest coupled-cluster energy, without a name that tells CCSD from CCSD(T), DLPNO or F12, and
calls a file a success once any of its jobs has ended. So each program has a pattern for the lines that name a
method with its total energy, and one for the line that ends a job.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from .names import is_coupled_cluster, names_a_method

_ENERGY = r"(?P<energy>-\d+\.\d+(?:[DE][-+]\d+)?)"
_METHOD = r"(?P<method>[\w-]*(?:CC|MP2)[\w()\[\]+-]*)"
_TOTAL_ENERGY = (
    rf"^[ \t*@!]*{_METHOD} total energy(?: \(a\.u\.\)| / hartree)? *[=:]? +{_ENERGY}",
    rf"^[ \t*@!]*Total {_METHOD} energy *[=:] +{_ENERGY}",
)


@dataclass(frozen=True)
class Program:
    """``parser`` is cclib's class. The other texts are regular expressions.

    Each of ``energies`` finds an ``energy`` in hartree with its ``method``, or with none where that is the SCF's
    functional. Each of ``states`` finds electron counts where cclib misses or misreads them. ``trouble`` finds what
    spoils a job that ends normally. ``force_sign`` turns cclib's ``grads`` into forces.
    """

    name: str
    parser: str
    banner: str
    normal_end: str
    energies: tuple[str, ...]
    trouble: str
    states: tuple[str, ...] = ()
    force_sign: int = -1


PROGRAMS = (
    Program(
        name="ORCA",
        parser="ORCA",
        banner=r"\* O   R   C   A \*",
        normal_end=r"ORCA TERMINATED NORMALLY",
        energies=(rf"^FINAL SINGLE POINT ENERGY +{_ENERGY}",),
        trouble=r"Wavefunction not fully converged|iterations have NOT converged",
    ),
    Program(
        name="Gaussian",
        parser="Gaussian",
        banner=r"Entering Gaussian System|^ Gaussian \d\d: |Copyright.*Gaussian, Inc\.",
        normal_end=r"^ Normal termination of Gaussian",
        energies=(
            rf"^ (?P<method>CCSD\(T\))= +{_ENERGY}",
            rf"^ (?P<method>CCSD)(?:\(T\))?\n =+\n(?s:.*?)amplitudes converged\. E\(Corr\)= *{_ENERGY}",
            rf" EU(?P<method>MP2) = *{_ENERGY}",
            rf"^ E2\(.* E\((?P<method>\S+)\) = *{_ENERGY}",
            rf"^ SCF Done: +E\((?:RO|R|U)(?P<functional>\S+)\) = +{_ENERGY}",
        ),
        trouble=r"^ Error termination",
        force_sign=1,
    ),
    Program(
        name="Psi4",
        parser="Psi4",
        banner=r"Psi4: An Open-Source Ab Initio",
        normal_end=r"Psi4 exiting successfully",
        energies=(*_TOTAL_ENERGY, rf"^ +@(?:DF-)?(?:RO|R|U)KS Final Energy: +{_ENERGY}"),
        trouble=r"Wave function not converged",
    ),
    Program(
        name="Molpro",
        parser="Molpro",
        banner=r"PROGRAM SYSTEM MOLPRO",
        normal_end=r"^ (?:Molpro calculation terminated(?!.*error)|Variable memory released)",
        energies=(
            *_TOTAL_ENERGY,
            rf"^ [ !](?=RHF-){_METHOD} energy +{_ENERGY}",
            rf"^ !{_METHOD}(?: STATE +1\.\d)? energy +{_ENERGY}",
        ),
        trouble=r"^ *\? ?(?:Error|No convergence)|^ Library entry \w+ +ECP",
        states=(r"NELEC= *(?P<electrons>\d+) +SYM= *\d+ +MS2= *(?P<unpaired>\d+)",),
    ),
    Program(
        name="Q-Chem",
        parser="QChem",
        banner=r"Welcome to Q-Chem|A Quantum Leap Into The Future Of Chemistry",
        normal_end=r"Thank you very much for using Q-Chem",
        energies=(*_TOTAL_ENERGY, rf"^ Total energy (?:in the final basis set )?= +{_ENERGY}"),
        trouble=r"Q-Chem fatal error",
    ),
    Program(
        name="NWChem",
        parser="NWChem",
        banner=r"Northwest Computational Chemistry Package",
        normal_end=r"^ Total times +cpu:",
        # A line search prints no geometry, only the nuclear repulsion below its energy.
        energies=(*_TOTAL_ENERGY, rf"^ +Total DFT energy = +{_ENERGY}(?:(?:\n.+){{1,6}}repulsion.*)?"),
        trouble=r"maximum iterations exceeded|Calculation failed to converge",
        states=(
            r"^  open shells += +(?P<unpaired>\d+)",
            r"^ +alpha electrons *[=:] +(?P<alpha>\d+)\n +beta +electrons *[=:] +(?P<beta>\d+)",
        ),
    ),
    Program(
        name="GAMESS",
        parser="GAMESS",
        banner=r"GAMESS VERSION =|Firefly version",
        normal_end=r"EXECUTION OF \w+ TERMINATED NORMALLY",
        energies=(
            rf"^ *{_METHOD} +ENERGY: +{_ENERGY}",
            rf"^ FINAL (?:RO|R|U)-?(?P<functional>\S+) ENERGY IS +{_ENERGY}",
        ),
        trouble=r"SCF IS UNCONVERGED|ITERATIONS? (?:DID|HAVE|HAS) NOT CONVERGE",
    ),
)


def matches(pattern: str, text: str) -> list[re.Match[str]]:
    return list(re.finditer(pattern, text, re.I | re.M))


def program_of(text: str) -> Program | None:
    """The program whose banner comes first, as one program may mention another."""
    found = {p: banner.start() for p in PROGRAMS if (banner := re.search(p.banner, text[:500_000], re.I | re.M))}
    return min(found, key=found.__getitem__, default=None)


def _orca_keywords(job: str) -> list[str]:
    """The words of the input that ORCA echoes, without comments."""
    return [word for line in re.findall(r"^\| *\d+> *([^#\n]*)", job, re.M) for word in line.replace("!", " ").split()]


def orca_method(job: str, step: str) -> str:
    """ORCA prints one final energy whatever the method, so its name comes from the input's keywords.

    ``step`` is the output since the previous final energy. It tells the keywords of a compound job apart.
    """
    keywords = [word.upper() for word in _orca_keywords(job) if re.fullmatch(r"[A-Za-z][\w()-]*(?:/RI)?", word)]
    methods = list(dict.fromkeys(word for word in keywords if names_a_method(word) and "_" not in word))
    coupled_cluster = [word for word in methods if is_coupled_cluster(word)]
    several_jobs = bool(re.search(r"^\| *\d+> *(?:\$new_job|%compound)", job, re.I | re.M))
    triples, local = bool(re.search(r"E\(CCSD\(T|Triples Correction \(T", step)), "(strong-pairs)" in step
    if coupled_cluster and not several_jobs:
        ran = [word for word in coupled_cluster if ("(T" in word) == triples or word.startswith("AUTOCI")]
        return ran[0] if len(ran) == 1 else "an unnamed coupled-cluster method"
    if triples or "COUPLED CLUSTER ENERGY" in step:
        printed = (triples, local, "F12-E" in step)
        ran = [word for word in coupled_cluster if ("(T" in word, "PNO" in word, "F12" in word) == printed]
        return ran[0] if len(ran) == 1 else "an unnamed coupled-cluster method"
    settings = r"(?:RO|R|U)?(?:KS|HF|DFT)|.*(?:SCF|CC-P).*|CORR.*|DISP.*"
    others = [word for word in methods if not re.fullmatch(settings, word)]
    return others[0] if len(others) == 1 and not several_jobs else "an unnamed SCF method"


def orca_basis(job: str) -> str | None:
    """The orbital basis set, where all steps share one."""
    if any(re.match(r"extrapolate(?:ep\d)?\(", word, re.I) for word in _orca_keywords(job)):
        return "CBS"
    names = set(re.findall(r"^Your calculation utilizes the basis: *(\S+)", job, re.M))
    return names.pop() if len(names) == 1 else None
