const { Worker } = require("node:worker_threads");
const addon = require.resolve(process.argv.includes("--fixed") ? "./watcher_fixed.node" : "./watcher.node");
new Worker(`require(${JSON.stringify(addon)})`, { eval: true });
