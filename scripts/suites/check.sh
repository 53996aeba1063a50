# A quick `check` of every generated task, on fixed seeds. docs/checks.md has the full run.
"$APPSEC_GYM_BIN" check --task triage,audit --difficulty 1,2 --episodes 40
"$APPSEC_GYM_BIN" check --task repair --difficulty 2 --episodes 4
