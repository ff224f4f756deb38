grants:
  team-tells-the-time:
    to: [team]
    server: time
    tools: [get_current_time]
    when: args.timezone.startsWith("Europe/")
    mode: allow
  team-reads-its-workspace:
    to: [team]
    server: git
    class: [read]
    when: args.repo_path.within(host.workspace)
    mode: allow
  bot-commits:
    to: [release-bot]
    server: git
    tools: [git_commit, git_create_branch, git_reset]
    when: args.repo_path.within(host.workspace)
    mode: allow

guardrails:
  ask-before-destroying:
    class: [destructive]
    mode: confirm
