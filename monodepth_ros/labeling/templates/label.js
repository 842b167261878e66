'use strict';

const getElement = (id) => document.getElementById(id);
const content = JSON.parse(getElement('content').textContent);
const questions = content.tasks.flatMap((task) => task.pairs.map((pair) => ({ task, pair })));
const storageKey = `monodepth-labels-${content.id}`;
const buttons = [...document.querySelectorAll('button')];
const VIEW_BOX_LONG_SIDE = 900;
const LETTER_OFFSET = 34;

// One entry per answered question, in order; '' means skipped.
let answers = [];
let isStorageAvailable = true;

function withStorage(callback) {
  try {
    if (isStorageAvailable) callback();
  } catch {
    isStorageAvailable = false;
    getElement('storage-warning').hidden = false;
    addEventListener('beforeunload', (event) => answers.length && event.preventDefault());
  }
}

function restoreAnswers() {
  withStorage(() => { answers = JSON.parse(localStorage.getItem(storageKey)) ?? []; });
  renderQuestion();
}

function storeAnswers(newAnswers) {
  answers = newAnswers;
  withStorage(() => localStorage.setItem(storageKey, JSON.stringify(answers)));
  renderQuestion();
}

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (element.getAttribute(name) !== String(value)) element.setAttribute(name, value);
  }
}

function renderQuestion() {
  const finished = answers.length >= questions.length;
  const { task, pair } = questions[Math.min(answers.length, questions.length - 1)];
  const scale = VIEW_BOX_LONG_SIDE / Math.max(...task.size);
  const [width, height] = task.size.map((side) => side * scale);
  const [x1, y1, x2, y2] = pair.map((pixel) => (pixel + 0.5) * scale);
  setAttributes(getElement('view'), { viewBox: `0 0 ${width} ${height}` });
  setAttributes(getElement('image'), { href: task.picture });
  setAttributes(getElement('marks'), { visibility: finished ? 'hidden' : 'visible' });
  setAttributes(getElement('link'), { x1, y1, x2, y2 });
  for (const [id, x, y] of [['a', x1, y1], ['b', x2, y2]]) {
    setAttributes(getElement(id), { transform: `translate(${x} ${y})` });
    setAttributes(getElement(id).querySelector('text'), { y: y > 2 * LETTER_OFFSET ? -LETTER_OFFSET : LETTER_OFFSET });
  }
  setAttributes(getElement('progress'), { value: answers.length, max: questions.length });
  getElement('count').textContent = `${answers.length} of ${questions.length}`;
  getElement('question').hidden = finished;
  getElement('finished').hidden = !finished;
  for (const button of buttons) button.disabled = finished && 'answer' in button.dataset;
  getElement('undo').disabled = !answers.length;
  getElement('save').disabled = !answers.some(Boolean);
}

function downloadCsv() {
  const rows = answers
    .map((answer, index) => [questions[index].task.key, ...questions[index].pair, answer])
    .filter((row) => row.at(-1));
  const text = [content.columns, ...rows].map((row) => `${row.join(',')}\r\n`).join('');
  const link = document.createElement('a');
  link.href = URL.createObjectURL(new Blob([text], { type: 'text/csv' }));
  link.download = content.file;
  link.click();
}

for (const button of document.querySelectorAll('[data-answer]')) {
  button.onclick = () => storeAnswers([...answers, button.dataset.answer]);
}
getElement('undo').onclick = () => storeAnswers(answers.slice(0, -1));
getElement('save').onclick = downloadCsv;

// Ignore key auto-repeat, and leave shortcuts such as Ctrl+F and Ctrl+S to the browser.
addEventListener('keydown', (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const button = buttons.find((b) => b.dataset.keys.split(' ').includes(event.key.toLowerCase()));
  if (button || event.repeat) event.preventDefault();
  if (button && !event.repeat) button.click();
});

// The same page in another tab must not overwrite these answers with older ones.
addEventListener('storage', restoreAnswers);
addEventListener('pageshow', restoreAnswers);
restoreAnswers();
