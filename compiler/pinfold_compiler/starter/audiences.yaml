# Who calls. `default_mode` is what `pinfold grant` uses when it is given no --mode.
audiences:
  personal:
    description: You, in your own client
    default_mode: allow
  team:
    description: Agents that colleagues can talk to
    default_mode: approve
  public:
    description: Agents that anyone can talk to
