// A worker that lays a graph out with Graphviz, which takes seconds for a large model.
addEventListener('message', async ({ data: dot }) => {
  try {
    const viz = await (await import('./viz/viz.js')).instance();
    const font = { fontname: 'Helvetica', fontsize: 11 };
    const svg = viz.renderString(dot, {
      format: 'svg',
      // Curved edges and an unbounded search for the tidiest layout take six times as long.
      graphAttributes: { ranksep: 0.25, nslimit: 2, splines: 'line' },
      nodeAttributes: { ...font, style: 'filled,rounded', fillcolor: '#eef0ff', color: '#4f46e5' },
      edgeAttributes: { ...font, color: '#8a8a99', fontcolor: '#62626f' },
    });
    postMessage({ svg });
  } catch (error) {
    postMessage({ failure: error.message });
  }
});
