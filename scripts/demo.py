"""Install Pinfold into the checkout's own environment, and run its demo."""

from bootstrap import install, run

install()
run("pinfold", "demo")
