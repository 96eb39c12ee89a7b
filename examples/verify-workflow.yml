# Builds an image that has the gate, and fails if `verify` finds a hole in it.
name: Agent image

on: [push]

permissions:
  contents: read

jobs:
  verify:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: docker build --tag agent .
      - run: docker run --rm --network none agent ai-sandbox verify
