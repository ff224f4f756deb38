"""Where bundles are published and fetched. No channel is trusted, only signers are."""
