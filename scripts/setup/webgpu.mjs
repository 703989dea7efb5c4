// WebGPU for Node on any Linux machine: Dawn from npm, and Mesa's software Vulkan driver from conda-forge.
import { mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { cached } from './cache.mjs';
import { ensurePrefix } from './conda.mjs';
import { ensurePackages } from './npm-packages.mjs';

const DAWN_VERSION = '0.6.2';
const DRIVER_PACKAGES = ['mesa-lavapipe=26.2.3', 'libvulkan-loader'];

/** @returns {Promise<string>} the folder of the package `webgpu` */
export async function ensureDawn() {
  return join(await ensurePackages('webgpu', { webgpu: DAWN_VERSION }), 'node_modules', 'webgpu');
}

/** @returns {Promise<string>} a prefix with the driver and a Vulkan loader */
export function ensureSoftwareDriver() {
  return ensurePrefix('lavapipe', "Mesa's software Vulkan driver", DRIVER_PACKAGES);
}

/**
 * The environment in which a process finds Dawn through WEFTNN_DAWN, and an adapter through that. Outside Linux, and
 * with WEFTNN_GPU=hardware, the adapter is the machine's own.
 * @param {{ software?: boolean }} [options]
 * @returns {Promise<NodeJS.ProcessEnv>}
 */
export async function ensureWebGpu({ software = process.env.WEFTNN_GPU !== 'hardware' } = {}) {
  const dawn = { WEFTNN_DAWN: process.env.WEFTNN_DAWN ?? (await ensureDawn()) };
  if (!software || process.platform !== 'linux') return dawn;
  const prefix = await ensureSoftwareDriver();
  // The prefix's other libraries must not hide the system's from the programs that tests start.
  const loader = await cached('vulkan-loader', prefix, async (dir) => {
    mkdirSync(dir);
    symlinkSync(join(prefix, 'lib', 'libvulkan.so.1'), join(dir, 'libvulkan.so.1'));
  });
  const drivers = join(prefix, 'share', 'vulkan', 'icd.d');
  return {
    ...dawn,
    LD_LIBRARY_PATH: [loader, process.env.LD_LIBRARY_PATH].filter(Boolean).join(':'),
    VK_DRIVER_FILES: join(drivers, readdirSync(drivers)[0]),
  };
}
