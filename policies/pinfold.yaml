version: 1
name: example

audiences:
  team:
    description: Everyone's own assistant

agents:
  release-bot:
    description: Prepares releases, with nobody watching
    audiences: [team]
