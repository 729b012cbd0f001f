// Worker threads and libuv's pool.
const { Worker, isMainThread, parentPort } = require("worker_threads");
const { promisify } = require("util");
const deflate = promisify(require("zlib").deflate);

async function work() {
  let total = 0;
  for (let count = 0; count < 1500; count++)
    total += (await deflate(JSON.stringify([...Array(count).keys()]))).length;
  return total;
}

if (isMainThread)
  for (let i = 0; i < 3; i++) new Worker(__filename).on("message", console.log);
else work().then((total) => parentPort.postMessage(total));
