import { init } from 'weftnn/ops';
import { testCases } from './cases/index.js';

beforeAll(() => init({ threads: 1 }));

testCases(() => true);
