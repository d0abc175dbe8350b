display_information:
  name: Beckon
  description: Your AI agents, as colleagues. Mention one, see who will run, and get the answer in the thread.
  background_color: "#2b2f77"
features:
  bot_user:
    display_name: Beckon
    always_online: true
  app_home:
    home_tab_enabled: true
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  slash_commands:
    - command: /beckon
      description: Ask agents with a preview, assign this channel, list agents and runs
      usage_hint: ask TEXT | assign @HANDLE | issue | agents | runs | help
      should_escape: true
    - command: /note
      description: Post a note that wakes no agent
      usage_hint: TEXT
      should_escape: true
  shortcuts:
    - name: Reply with preview
      type: message
      callback_id: reply_with_preview
      description: Write a reply and see which agents it will start
    - name: Add note
      type: message
      callback_id: add_note
      description: Add a note that wakes no agent to this thread
    - name: Who runs?
      type: message
      callback_id: who_runs
      description: See which agents this message started, and why
    - name: Watch this app
      type: message
      callback_id: watch_app
      description: Send this app's messages in this channel to an agent
oauth_config:
  scopes:
    bot:
      - channels:history
      - channels:read
      - chat:write
      - chat:write.customize
      - commands
      - files:read
      - files:write
      - groups:history
      - groups:read
      - im:history
      - im:read
      - reactions:write
      - usergroups:read
      - usergroups:write
      - users:read
settings:
  event_subscriptions:
    bot_events:
      - app_home_opened
      - channel_archive
      - channel_deleted
      - channel_id_changed
      - channel_left
      - channel_rename
      - channel_unarchive
      - group_archive
      - group_deleted
      - group_left
      - group_rename
      - group_unarchive
      - member_joined_channel
      - message.channels
      - message.groups
      - message.im
      - user_change
  interactivity:
    is_enabled: true
  socket_mode_enabled: true
  org_deploy_enabled: false
  token_rotation_enabled: false
