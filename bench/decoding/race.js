// Lets runtimes generate text in turns.
import { summarize } from '../measure/measure.js';

// Each word is one token. A runtime shows that it works by going on with the round.
const ROUND = [' red', ' table', ' seven', ' river', ' cold', ' house', ' bird', ' stone'];
const OPENINGS = ['The', 'A'];
const TOKENS = 32;
export const SHORT = 64;
export const LONG = 2048;

const words = (count) => Array.from({ length: count }, (_, i) => ROUND[i % ROUND.length]);

/** A short prompt starts differently in each round, so that none of it is cached. @param {number} length */
const promptOf = (length, round) =>
  OPENINGS[length === SHORT ? round % OPENINGS.length : 0] + words(length).slice(1).join('');

/**
 * @typedef {{ promptMs: number, tokenMs: number }} Turn
 * @param {import('./entrants.js').Entrant[]} entrants each may have `sampling`, the options for its turns
 * @param {{ rounds: number, length?: number }} pace
 * @returns {Promise<{ turns: Turn[], peakBytes?: number }[]>} without the first round, which warms up
 */
export async function race(entrants, { rounds, length = SHORT }) {
  const entries = [];
  try {
    for (const { host, settings, sampling } of entrants) {
      entries.push({ contestant: await host.start(settings.runtime), settings, sampling, turns: [] });
      await entries.at(-1).contestant.call('open', settings);
    }
    for (let round = 0; round <= rounds; round++) {
      for (const { contestant, settings, sampling, turns } of round % 2 ? entries.toReversed() : entries) {
        const turn = await contestant.call('run', {
          prompt: promptOf(length, round),
          count: TOKENS + 1,
          options: sampling,
        });
        if (!sampling && !turn.text.startsWith(ROUND[0] + ROUND[1])) {
          throw new Error(`${settings.runtime} went on with ${JSON.stringify(turn.text)}`);
        }
        if (round > 0) turns.push(turn);
        await contestant.settle();
      }
    }
    for (const entry of entries) entry.peakBytes = await entry.contestant.peakBytes?.();
    return entries;
  } finally {
    for (const { contestant } of entries) await contestant.close();
  }
}

/** Tokens a second. @param {{ turns: Turn[] }} entry @param {keyof Turn} part */
export const speedOf = ({ turns }, part) =>
  (part === 'promptMs' ? 1000 * SHORT : 1000) / summarize(turns.map((turn) => turn[part])).ms;

/** The median of the rounds' ratios of speed, which a drifting machine sways less than the ratio of the medians. */
export const ratioOf = (entry, other, part) =>
  summarize(entry.turns.map((turn, round) => other.turns[round][part] / turn[part])).ms;
