"""`pinfold webhook`: trying the address that announcements go to."""

from pinfold.options import example, new_command
from pinfold.output import say
from pinfold_runtime.core.errors import PinfoldError

app = new_command(
    "Announce waiting calls, quarantines and a bundle's expiry. "
    "Store the URL with `pinfold secret set pinfold-webhook`."
)


@app.command(epilog=example("pinfold webhook test"))
def test() -> None:
    """Send one message, and say whether it was accepted."""
    from pinfold_runtime.host import webhook
    from pinfold_runtime.host.home import Host

    if (url := webhook.webhook_url(Host())) is None:
        raise PinfoldError(
            "this host has no webhook",
            f"run `pinfold secret set {webhook.URL_SECRET}`, or set {webhook.URL_VARIABLE}",
        )
    webhook.post(url, webhook.encode_event("test", "This is a test message.", {}))
    say("The webhook accepted a test message.", "green")
