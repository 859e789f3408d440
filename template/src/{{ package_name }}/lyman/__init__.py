"""The managed runtime: `copier update` upgrades this folder and merges your edits into it."""
