name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable
      - run: cargo fmt --all --check
      - run: cargo clippy --workspace --all-targets --all-features -- -D warnings
      - run: cargo test --all-features

  oldest-rust:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal
      - run: cargo +1.95 check --all-features

  macos:
    runs-on: macos-latest
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable
      - run: cargo test

  windows:
    runs-on: windows-latest
    defaults:
      run:
        shell: powershell
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable
      - run: cargo test
      - name: Enable Message Queuing
        run: Install-WindowsFeature MSMQ-Server, MSMQ-HTTP-Support
      # Client and server share this computer, so the client takes a loopback address of its own.
      # Its acknowledgments would otherwise be addressed to the server itself.
      - name: Run the conformance suite against it
        run: |
          $password = "Aa1-$([guid]::NewGuid())"
          Write-Output "::add-mask::$password"
          New-LocalUser msmq-test -Password (ConvertTo-SecureString $password -AsPlainText -Force)
          Add-LocalGroupMember Administrators msmq-test
          # Without this, a local account is no administrator over the network.
          Set-ItemProperty HKLM:\SOFTWARE\Microsoft\Windows\CurrentVersion\Policies\System LocalAccountTokenFilterPolicy 1
          tests\conformance\prepare.ps1 -User msmq-test
          $env:MSMQ_TEST_URL = "msmq://${env:COMPUTERNAME};msmq-test:$password@127.0.0.1?name=${env:COMPUTERNAME}&listen=127.0.0.2:1801"
          cargo test -p msmq-tests --test integration conformance
