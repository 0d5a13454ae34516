<edges>
  <edge id="ramp" from="ramp_start" to="join" speed="22.2" shape="0,-60 120,-22 200,-9 250,-8"/>
  <edge id="motorway_1" from="west" to="join" numLanes="2" speed="27.8" priority="3"/>
  <edge id="motorway_2" from="join" to="narrows" numLanes="3" speed="27.8" priority="3"/>
  <edge id="motorway_3" from="narrows" to="fork" numLanes="2" speed="27.8" priority="3"/>
  <edge id="motorway_4" from="fork" to="east" numLanes="2" speed="27.8" priority="3"/>
  <edge id="exit" from="fork" to="cross" speed="16.7" shape="950,-4 1020,-14 1075,-45 1105,-95 1120,-150"/>
  <edge id="from_west" from="cross_west" to="cross" priority="2"/>
  <edge id="to_west" from="cross" to="cross_west" priority="2"/>
  <edge id="from_east" from="cross_east" to="cross" priority="2"/>
  <edge id="to_east" from="cross" to="cross_east" priority="2"/>
  <edge id="street" from="cross" to="ring_north"/>
  <edge id="ring_1" from="ring_north" to="ring_west" speed="8.3" shape="1150,-300 1142,-301.5 1136,-306 1131.5,-312 1130,-320"/>
  <edge id="ring_2" from="ring_west" to="ring_south" speed="8.3" shape="1130,-320 1131.5,-328 1136,-334 1142,-338.5 1150,-340"/>
  <edge id="ring_3" from="ring_south" to="ring_east" speed="8.3" shape="1150,-340 1158,-338.5 1164,-334 1168.5,-328 1170,-320"/>
  <edge id="ring_4" from="ring_east" to="ring_north" speed="8.3" shape="1170,-320 1168.5,-312 1164,-306 1158,-301.5 1150,-300"/>
  <edge id="from_farm" from="farm" to="ring_west"/>
  <edge id="to_farm" from="ring_west" to="farm"/>
  <edge id="from_school" from="school" to="ring_south"/>
  <edge id="to_school" from="ring_south" to="school"/>
  <edge id="from_harbour" from="harbour" to="ring_east"/>
  <edge id="to_harbour" from="ring_east" to="harbour"/>
  <roundabout nodes="ring_north ring_west ring_south ring_east" edges="ring_1 ring_2 ring_3 ring_4"/>
</edges>
