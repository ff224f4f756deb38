from pinfold.options import example, new_command

app = new_command()


@app.command(epilog=example("pinfold demo"))
def demo() -> None:
    """Watch a policy go from YAML to a quarantined server. Works in a temporary folder."""
    from pinfold.demo import run_demo

    run_demo()
