const begin = require(process.argv.includes("--fixed") ? "./transfers_fixed.node" : "./transfers.node");
begin();
