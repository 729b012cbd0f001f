// Worker threads and libuv's pool.
const { Worker, isMainThread, parentPort, workerData } = require("worker_threads");
const { promisify } = require("util");
const deflate = promisify(require("zlib").deflate);

async function work(size) {
  let total = 0;
  for (let count = 0; count < 1500 * size; count++)
    total += (await deflate(JSON.stringify([...Array(count % 1500).keys()]))).length;
  return total;
}

if (isMainThread)
  for (let i = 0; i < 3; i++)
    new Worker(__filename, { workerData: Number(process.argv[2] ?? 1) }).on("message", console.log);
else work(workerData).then((total) => parentPort.postMessage(total));
