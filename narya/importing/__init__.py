"""Bringing in the servers that other agents declare. `cli/importing.py` runs these steps in order:

1. `find_files` finds each agent's file, and `parse_files` parses it.
2. `read_servers` lists the servers in it, with what `read_rules` finds for them in the agent's settings.
3. `convert_entries` and `convert_variables` turn each into an entry for config.toml.
4. `plan_config` matches those with each other, and with the entries that config.toml has.
5. `plan_handover` decides which of the agents' entries will run through Narya. For `--merge`, it first asks
   `read_mentions` whether the agent's settings name the server.
6. `write_handover` makes those edits or undoes them, through `write_file`, and keeps `handover_record`.

`dialects` describes each agent, and `rules` its rules. The `entry_*` modules read or change one entry of an
agent's. Of those, `entry_environment` is no step of an import: it runs when the agent starts `narya mcp`.
"""
