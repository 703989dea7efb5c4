// A worker that lays a graph out with Graphviz, which takes seconds for a large model.
addEventListener('message', async ({ data: dot }) => {
  try {
    const viz = await (await import('./viz/viz.js')).instance();
    const font = { fontname: 'Helvetica', fontsize: 11 };
    const svg = viz.renderString(dot, {
      format: 'svg',
      // The limits bound the search for a tidy layout, which is otherwise quadratic.
      graphAttributes: { ranksep: 0.25, nslimit: 2, mclimit: 0.5 },
      nodeAttributes: { ...font, style: 'filled,rounded', fillcolor: '#eef0ff', color: '#4f46e5' },
      edgeAttributes: { ...font, color: '#8a8a99', fontcolor: '#62626f' },
    });
    postMessage({ svg });
  } catch (error) {
    postMessage({ failure: error.message });
  }
});
