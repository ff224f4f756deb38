"""What the web console and the terminal one say and colour alike."""

_TONES = {
    "good": "allow,ok,connected,approved,confirmed,released,activated,read,current",
    "warn": "confirm,approve,waiting,needs sign-in,write,held,behind,cancelled,silent",
    "bad": "deny,denied,declined,refused,error,lost,unreachable,tools changed,quarantined,"
    "destructive,not enforcing,rewritten",
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words.split(",")}


def tone(word: str | None) -> str:
    """Whether a status, mode or class is shown as good, warn, bad or plain."""
    return _TONE_OF.get(word or "", "plain")


def sentence(message: str, help: str = "") -> str:
    parts = (part for part in (message, help) if part)
    return " ".join(f"{part[0].upper()}{part[1:].rstrip('.')}." for part in parts)
