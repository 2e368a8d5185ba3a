var ENTITIES = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&quot;' };

function escapeHtml(text) {
  return text.replace(/[&<>"]/g, function (character) {
    return ENTITIES[character];
  });
}

/* Emphasis and code. Links are left as they are. */
function inline(text) {
  return escapeHtml(text)
    .replace(/\*\*(.+?)\*\*/g, '<strong>$1</strong>')
    .replace(/`([^`]+)`/g, '<code>$1</code>');
}

function kindOf(line) {
  if (/^#{1,6}\s/.test(line)) return 'heading';
  else if (/^\s*[-*] /.test(line)) return 'item';
  return line.trim() === '' ? 'blank' : 'text';
}

function render(source) {
  if (typeof source !== 'string') throw new TypeError('render() takes a string');
  var lines = source.split('\n'), html = [], inList = false;
  for (var i = 0; i < lines.length; i++) {
    var line = lines[i], kind = kindOf(line);
    if (inList !== (kind === 'item')) {
      html.push(inList ? '</ul>' : '<ul>');
      inList = !inList;
    }
    switch (kind) {
      case 'heading': {
        var level = line.indexOf(' ');
        html.push('<h' + level + '>' + inline(line.slice(level + 1)) + '</h' + level + '>');
        break;
      }
      case 'item':
        html.push('<li>' + inline(line.trim().slice(2)) + '</li>');
        break;
      case 'blank':
        continue; // only parts paragraphs
      default:
        html.push('<p>' + inline(line) + '</p>');
    }
  }
  if (inList) html.push('</ul>');
  return html.join('\n');
}

export { render, escapeHtml as escape };
