// A stage's worker: takes each item's values from the stage before, and passes them on to the next.
import { buffersOf, pick } from '../base/feeds.js';
import type { Value } from '../base/tensor.js';
import type { Feeds, Results } from '../base/types.js';

/** Ports to the replicas of the stages on either side, and the names of the values that the stage reads and passes on. */
export interface Wiring {
  before: MessagePort[];
  after: MessagePort[];
  reads: string[];
  passes: string[];
}

/** It has no values if the item has failed. */
interface Packet {
  item: number;
  values?: Feeds;
}

export class Relay {
  readonly #wiring: Wiring;
  /** A packet and the call that takes it come by different ports, so either may be first. */
  readonly #inbox = new Map<number, { values: Promise<Feeds | undefined>; deliver(values?: Feeds): void }>();

  constructor(wiring: Wiring) {
    this.#wiring = wiring;
    for (const port of wiring.before) {
      port.onmessage = ({ data }: MessageEvent<Packet>) => this.#slot(data.item).deliver(data.values);
      // The item would never arrive, so the worker dies rather than leave its caller waiting.
      port.onmessageerror = () => {
        throw new Error('a message from the stage before could not be read');
      };
    }
  }

  #slot(item: number): { values: Promise<Feeds | undefined>; deliver(values?: Feeds): void } {
    let slot = this.#inbox.get(item);
    if (!slot) {
      let deliver: (values?: Feeds) => void = () => {};
      const values = new Promise<Feeds | undefined>((resolve) => {
        deliver = resolve;
      });
      slot = { values, deliver };
      this.#inbox.set(item, slot);
    }
    return slot;
  }

  /** The first stage is given the feeds, and the last returns the results. The next stage always hears of the item. */
  async step(
    item: number,
    feeds: Feeds | undefined,
    run: (feeds: Feeds) => Promise<Results<Value>>,
  ): Promise<Feeds | undefined> {
    const { after, reads, passes } = this.#wiring;
    const packet: Packet = { item };
    try {
      const values = feeds ?? (await this.#slot(item).values);
      // Values that only pass by never enter the engine, and are not copied.
      if (values) packet.values = pick({ ...values, ...(await run(pick(values, reads))) }, passes);
      return after.length === 0 ? packet.values : undefined;
    } finally {
      this.#inbox.delete(item);
      if (after.length > 0) after[item % after.length].postMessage(packet, buffersOf(packet));
    }
  }
}
