"""Profiles and traces, which explain a result and never decide one."""
