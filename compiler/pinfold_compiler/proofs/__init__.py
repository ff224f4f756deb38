"""Proofs about all calls to a tool, with Z3. It loads when the first question is put to it."""

from pinfold_compiler.proofs.comparing import Comparison, Prover

__all__ = ["Comparison", "Prover"]
