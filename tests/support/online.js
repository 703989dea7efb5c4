/** A test that needs a model from the hub. `npm test` sets WEFTNN_OFFLINE, and says so, when it cannot get them. */
export const onlineTest = process.env.WEFTNN_OFFLINE ? test.skip : test;
