"""Test results as JUnit XML."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from pinfold_compiler.compile import Compilation
from pinfold_compiler.explain import explain
from pinfold_compiler.testing import Result
from pinfold_runtime.core.values import visible


def junit_xml(compilation: Compilation, results: Sequence[Result]) -> bytes:
    totals = {"tests": str(len(results)), "failures": str(sum(not r.passed for r in results))}
    suites = Element("testsuites", totals)
    suite = SubElement(suites, "testsuite", totals, name=compilation.draft.name, errors="0")
    for result in results:
        place = compilation.source.place(("tests", result.name))
        name, file = visible(result.name), visible(place.file)
        case = SubElement(
            suite, "testcase", name=name, classname=file, file=file, line=str(place.line)
        )
        if not result.passed:
            failure = SubElement(case, "failure", message=visible(result.failure))
            failure.text = "\n".join(map(visible, explain(compilation, result.trial).lines()))
    indent(suites)
    return bytes(tostring(suites, "utf-8", xml_declaration=True)) + b"\n"
