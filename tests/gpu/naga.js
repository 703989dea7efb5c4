// For Deno: reads a JSON list of shader modules, and prints the list of naga's complaints.
const device = await (await navigator.gpu.requestAdapter()).requestDevice();
const complaints = new Set();
for (const shader of await new Response(globalThis.Deno.stdin.readable).json()) {
  device.pushErrorScope('validation');
  device.createShaderModule(shader);
  const error = await device.popErrorScope();
  if (error) complaints.add(`${shader.label}: ${error.message}`);
}
console.log(JSON.stringify([...complaints]));
device.destroy();
