"""The addresses that vendors publish for their own hosted servers."""

from pinfold_runtime.core.values import Json

CATALOGUE: dict[str, Json] = {
    "atlassian": {"url": "https://mcp.atlassian.com/v1/mcp"},
    "github": {
        "url": "https://api.githubcopilot.com/mcp/",
        "headers": {"Authorization": "Bearer ${secret:github}"},
    },
    "intercom": {"url": "https://mcp.intercom.com/mcp"},
    "linear": {"url": "https://mcp.linear.app/mcp"},
    "notion": {"url": "https://mcp.notion.com/mcp"},
    "paypal": {"url": "https://mcp.paypal.com/mcp"},
    "sentry": {"url": "https://mcp.sentry.dev/mcp"},
    "stripe": {"url": "https://mcp.stripe.com"},
}
