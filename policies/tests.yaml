tests:
  time-in-europe:
    as: team
    server: time
    tool: get_current_time
    args: {timezone: Europe/Lisbon}
    expect: allow
  no-time-elsewhere:
    as: team
    server: time
    tool: get_current_time
    args: {timezone: Asia/Tokyo}
    expect: deny
  log-of-the-workspace:
    as: team
    server: git
    tool: git_log
    args: {repo_path: /src/app}
    host: {workspace: /src/app}
    expect: allow
  no-way-out-of-the-workspace:
    as: team
    server: git
    tool: git_log
    args: {repo_path: /src/app/../payroll}
    host: {workspace: /src/app}
    expect: deny
  bot-asks-before-a-reset:
    as: release-bot
    server: git
    tool: git_reset
    args: {repo_path: /src/app}
    host: {workspace: /src/app}
    expect: confirm
