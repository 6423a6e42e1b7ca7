const { Worker } = require("node:worker_threads");
const addon = require.resolve(process.argv.includes("--fixed") ? "./jobs_fixed.node" : "./jobs.node");
new Worker(`require(${JSON.stringify(addon)})`, { eval: true }).on("exit", () => require(addon));
