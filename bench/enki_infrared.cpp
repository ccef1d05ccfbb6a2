// The infrared readings of Enki's own e-puck, for robots that stand still between four walls.
//   g++ -O2 enki_infrared.cpp -lenki -o enki_infrared && ./enki_infrared SIDE < poses
// It reads "x y heading" for each robot, with the origin in the middle. For each sensor of each
// robot it prints the sum of the rays' responses, and the mean and sd of the noisy reading.
#include <enki/PhysicalEngine.h>
#include <enki/robots/e-puck/EPuck.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

const int SAMPLES = 2000;

int main(int, char** arguments) {
  double side = std::atof(arguments[1]), x, y, heading;
  Enki::World world(side, side);  // it owns the robots
  std::vector<Enki::IRSensor*> sensors;
  while (std::scanf("%lf %lf %lf", &x, &y, &heading) == 3) {
    auto* robot = new Enki::EPuck;
    robot->pos = Enki::Point(x + side / 2, y + side / 2);
    robot->angle = heading;
    world.addObject(robot);
    // Enki numbers them clockwise, and we counterclockwise.
    sensors.insert(sensors.end(), {&robot->infraredSensor7, &robot->infraredSensor6,
                                   &robot->infraredSensor5, &robot->infraredSensor4,
                                   &robot->infraredSensor3, &robot->infraredSensor2,
                                   &robot->infraredSensor1, &robot->infraredSensor0});
  }
  std::vector<double> sums(sensors.size()), squares(sensors.size());
  for (int sample = 0; sample < SAMPLES; sample++) {
    world.step(0.1, 1);
    for (size_t n = 0; n < sensors.size(); n++) {
      sums[n] += sensors[n]->getValue() / SAMPLES;
      squares[n] += std::pow(sensors[n]->getValue(), 2) / SAMPLES;
    }
  }
  for (size_t n = 0; n < sensors.size(); n++) {
    double rays = sensors[n]->getRayValue(0) + sensors[n]->getRayValue(1) + sensors[n]->getRayValue(2);
    std::printf("%.3f %.2f %.2f\n", rays, sums[n], std::sqrt(std::fmax(squares[n] - sums[n] * sums[n], 0)));
  }
}
