#!/bin/sh
. "$(dirname "$0")/../../../build.sh"
library ledger ../../../ledger.c
compile bad main.c -lledger
