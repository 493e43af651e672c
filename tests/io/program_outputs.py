"""Short outputs in the layout of each program, for water at any geometry. The energies are made up."""

import numpy as np
from ase import units

WATER = np.array([[0.0, 0.0, 0.117], [0.0, 0.757, -0.469], [0.0, -0.757, -0.469]])
SCF, CCSD, CCSD_T = -76.02, -76.23, -76.24
GRADIENT = np.array([[0.0, 0.0, 0.004], [0.0, 0.003, -0.002], [0.0, -0.003, -0.002]])


def repulsion(positions):
    o, h1, h2 = positions / units.Bohr
    return 8 / np.linalg.norm(o - h1) + 8 / np.linalg.norm(o - h2) + 1 / np.linalg.norm(h1 - h2)


def rows(template, vectors):
    return "\n".join(
        template.format(i=i + 1, s=symbol, z=z, r="".join(f"{x:15.9f}" for x in vector))
        for i, (symbol, z, vector) in enumerate(zip("OHH", (8, 1, 1), vectors, strict=True))
    )


def orca(positions=WATER, energy=CCSD_T, charge=0, keywords="CCSD(T) cc-pVDZ"):
    triples = f"E(CCSD(T))                                 ...    {energy:.9f}" if "(T" in keywords else ""
    return f"""
                                 * O   R   C   A *
Your calculation utilizes the basis: cc-pVDZ
|  1> ! {keywords}  # and not MP2
---------------------------------
CARTESIAN COORDINATES (ANGSTROEM)
---------------------------------
{rows("  {s} {r}", positions)}

 Total Charge           Charge          ....    {charge}
 Multiplicity           Mult            ....    {charge + 1}
 Nuclear Repulsion      ENuc            ....      {repulsion(positions):.10f} Eh
{triples}
FINAL SINGLE POINT ENERGY       {energy:.12f}
------------------
CARTESIAN GRADIENT
------------------

{rows("   {i}   {s}   :{r}", GRADIENT)}

                             ****ORCA TERMINATED NORMALLY****
"""


def gaussian(positions=WATER, energy=CCSD_T, charge=0, method="CCSD(T)"):
    rule = " " + "-" * 69
    correlated = {
        "CCSD(T)": f" E2 =    -0.2D+00 EUMP2 =    -0.7622D+02\n CCSD(T)= {energy / 100:.11f}D+02",
        "MP2": " E2 =    -0.2D+00 EUMP2 =    -0.7622D+02",
    }
    forces = f""" Center     Atomic                   Forces (Hartrees/Bohr)
 Number     Number              X              Y              Z
{rule}
{rows("      {i}        {z}       {r}", -GRADIENT)}
{rule}"""
    reference, scf = ("HF", SCF) if method in correlated else (method, energy)
    return f""" Entering Gaussian System, Link 0=g16
 Charge =  {charge} Multiplicity = {charge + 1}
                          Input orientation:
{rule}
 Center     Atomic      Atomic             Coordinates (Angstroms)
 Number     Number       Type             X           Y           Z
{rule}
{rows("      {i}          {z}           0    {r}", positions)}
{rule}
 Standard basis: CC-pVDZ (5D, 7F)
       nuclear repulsion energy         {repulsion(positions):.10f} Hartrees.
 SCF Done:  E(R{reference}) =  {scf:.10f}     A.U. after    7 cycles
{correlated.get(method, forces)}
 Normal termination of Gaussian 16 at noon.
"""


def psi4(positions=WATER, energy=CCSD_T, charge=0, line="      * CCSD(T) total energy                  =  "):
    return f"""
          Psi4: An Open-Source Ab Initio Electronic Structure Package

  ==> Geometry <==

    Geometry (in Angstrom), charge = {charge}, multiplicity = {charge + 1}:

       Center              X                  Y                   Z
    ------------   -----------------  -----------------  -----------------
{rows("         {s}   {r}", positions)}

  Nuclear repulsion =    {repulsion(positions):.12f}
{line}{energy:.12f}

*** Psi4 exiting successfully. Buy a developer a beer!
"""


def molpro(positions=WATER, energy=CCSD_T, charge=0, lines=(" !RHF-UCCSD(T) energy",)):
    energies = "\n".join(f"{line}          {energy + 0.005 * k:.12f}" for k, line in enumerate(lines))
    return f"""
                                         ***  PROGRAM SYSTEM MOLPRO  ***
 ATOMIC COORDINATES

 NR  ATOM    CHARGE       X              Y              Z

{rows("   {i}  {s}       {z}.00 {r}", positions / units.Bohr)}

 NUCLEAR REPULSION ENERGY    {repulsion(positions):.8f}
 NELEC=   {10 - charge}   SYM=1   MS2= {charge}   THRE=1.0D-08
  RHF-UCCSD energy                    {CCSD:.12f}
{energies}
 Molpro calculation terminated
"""


def qchem(positions=WATER, energy=CCSD_T, charge=0):
    rule = " " + "-" * 64
    return f"""                  Welcome to Q-Chem
             Standard Nuclear Orientation (Angstroms)
    I     Atom           X                Y                Z
{rule}
{rows("    {i}      {s}  {r}", positions)}
{rule}
 Nuclear Repulsion Energy =           {repulsion(positions):.8f} hartrees
 There are        5 alpha and        {5 - charge} beta electrons
 CCSD total energy          = {CCSD:.8f}
 CCSD(T) correlation energy =  -0.01000000
 CCSD(T) total energy       = {energy:.8f}
        *  Thank you very much for using Q-Chem.  Have a nice day.  *
"""


def nwchem(positions=WATER, energy=CCSD_T, charge=0, unit="angstroms"):
    return f"""              Northwest Computational Chemistry Package (NWChem) 7.2.0
                             Geometry "geometry" -> ""
                             -------------------------

 Output coordinates in {unit} (scale by  1.889725989 to convert to a.u.)

  No.       Tag          Charge          X              Y              Z
 ---- ---------------- ---------- -------------- -------------- --------------
{rows("    {i} {s}                    {z}.0000{r}", positions / (units.Bohr if unit == "a.u." else 1))}

 Effective nuclear repulsion energy (a.u.)       {repulsion(positions):.10f}
  alpha electrons =     5
  beta  electrons =     {5 - charge}
 Total CCSD energy:            {CCSD:.12f}
 Total CCSD+T(CCSD) energy:            {energy - 1e-3:.12f}
 Total CCSD(T) energy:                 {energy:.12f}
 Total times  cpu:        0.3s     wall:        0.5s
"""


def gamess(positions=WATER, energy=CCSD_T, charge=0):
    return f"""          *         GAMESS VERSION = 30 SEP 2021 (R2)          *
 ATOM      ATOMIC                      COORDINATES (BOHR)
           CHARGE         X                   Y                   Z
{rows(" {s}           {z}.0  {r}", positions / units.Bohr)}

 CHARGE OF MOLECULE                           =    {charge}
 SPIN MULTIPLICITY                            =    {charge + 1}
 THE NUCLEAR REPULSION ENERGY IS        {repulsion(positions):.10f}
        CCSD    ENERGY:      {CCSD:.10f}   CORR.E=  -0.2100000000
        CCSD[T] ENERGY:      {energy - 1e-3:.10f}   CORR.E=  -0.2210000000
        CCSD(T) ENERGY:      {energy:.10f}   CORR.E=  -0.2200000000
 EXECUTION OF GAMESS TERMINATED NORMALLY
"""


PROGRAMS = (orca, gaussian, psi4, molpro, qchem, nwchem, gamess)
