#!/bin/sh
. "$(dirname "$0")/../../build.sh"
library ledger ../../ledger.c
twins main.c -lledger
