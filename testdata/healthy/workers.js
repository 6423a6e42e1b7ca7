// One worker ends by itself, one is terminated, and one is alive when the process exits.
const { Worker, isMainThread, parentPort, workerData } = require("node:worker_threads");
const { once } = require("node:events");
const { pbkdf2 } = require("node:crypto");

async function main() {
  for (const fate of ["returns", "terminated", "abandoned"]) {
    const worker = new Worker(__filename, { workerData: fate });
    console.log(fate, ...(await once(worker, "message")));
    if (fate === "terminated") await worker.terminate();
    if (fate === "abandoned") worker.unref();
  }
}

if (isMainThread) {
  main();
} else {
  pbkdf2(workerData, "salt", 100, 8, "sha256", (_, key) => parentPort.postMessage(key.toString("hex")));
  if (workerData !== "returns") setInterval(() => {}, 10);
}
