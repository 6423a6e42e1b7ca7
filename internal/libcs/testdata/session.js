// Runs a model of one Identity node in the onnxruntime-node that argv names.
const ort = require(process.argv[2]);

const number = (field, value) => [field << 3, value];
const bytes = (field, value) => [(field << 3) | 2, value.length, ...value];
const text = (field, value) => bytes(field, Buffer.from(value));
const tensor = (name) => [...text(1, name), ...bytes(2, bytes(1, [...number(1, 1), ...bytes(2, bytes(1, number(1, 1)))]))];
const node = [...text(1, "x"), ...text(2, "y"), ...text(4, "Identity")];
const graph = [...bytes(1, node), ...text(2, "g"), ...bytes(11, tensor("x")), ...bytes(12, tensor("y"))];
const model = Uint8Array.from([...number(1, 8), ...bytes(7, graph), ...bytes(8, number(2, 13))]);

(async () => {
  const session = await ort.InferenceSession.create(model, { intraOpNumThreads: 3 });
  const { y } = await session.run({ x: new ort.Tensor("float32", [42], [1]) });
  await session.release();
  console.log(y.data[0]);
})();
