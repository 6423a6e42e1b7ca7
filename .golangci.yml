version: "2"
run:
  allow-parallel-runners: true
linters:
  default: standard
  enable: [errorlint, misspell, nolintlint, revive, unconvert]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
